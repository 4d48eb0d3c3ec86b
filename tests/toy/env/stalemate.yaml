_target_: tables.Stalemate
