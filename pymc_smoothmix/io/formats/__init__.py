"""The description of the model in a saved file, with one module for each format version."""
