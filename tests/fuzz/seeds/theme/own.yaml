base: light
good: "bold #0a0b0c on bright-red"
dim: 244
