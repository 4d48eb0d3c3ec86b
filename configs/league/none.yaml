mains: 0
