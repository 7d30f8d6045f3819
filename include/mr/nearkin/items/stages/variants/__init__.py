"""The stage that only a run with ``--product`` has."""
