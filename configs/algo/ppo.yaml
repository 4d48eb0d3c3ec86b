# PPO is what the defaults in rtsjax/learn/config.py describe.
{}
