"""How ``evaluate``, the quality gate and hindsight measure lists against what users did later."""
