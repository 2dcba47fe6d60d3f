"""Small fast things, such as a ball or snow, which have no cell of their own. They are found, matched and drawn."""
