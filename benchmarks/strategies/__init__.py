"""How well unbraid and its peers find labelled strategies. `__main__` is the command."""
