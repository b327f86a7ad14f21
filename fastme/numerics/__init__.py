"""Small pieces of statistics that several folders use."""
