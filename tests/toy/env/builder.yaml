_target_: recipes.Builder
