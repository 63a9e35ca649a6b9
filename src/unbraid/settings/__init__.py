"""The shape of `config.yaml`, and its checks."""
