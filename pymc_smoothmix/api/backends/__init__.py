"""The ways in which `smx.fit` obtains draws."""
