"""Tables and text that describe a posterior."""
