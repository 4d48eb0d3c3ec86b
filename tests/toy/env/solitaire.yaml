_target_: tables.Solitaire
