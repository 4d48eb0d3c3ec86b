_target_: toy.Toy
