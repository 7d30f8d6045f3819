"""What the catalogue says that items are like. It needs no sale, so it is all that is known of a new item."""
