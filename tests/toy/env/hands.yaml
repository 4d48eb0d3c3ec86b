_target_: recipes.Hands
