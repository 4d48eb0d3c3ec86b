# The network of pretrained:orbitwars. It pays in runs of an hour or more on a CPU.
encoder: pooled
width: 64
depth: 3
expansion: 2
messages: 2
