_target_: toy.ToyEngine
