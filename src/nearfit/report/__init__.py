"""`nearfit report`: one HTML file on what tuning changed, or on a map's hubs."""
