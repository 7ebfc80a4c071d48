"""Tools that look for the culprit: checking converters, `Verify`, and `reduce`."""
