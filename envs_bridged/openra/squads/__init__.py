"""`env.squads=true`: the policy fills the queues and sends out squads, which find their own way."""
