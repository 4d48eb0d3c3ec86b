# About 200M parameters on Orbit Wars.
encoder: transformer
width: 1024
depth: 16
attention_heads: 16
expansion: 2.625
activation: swiglu
head_width: 128
remat: true
