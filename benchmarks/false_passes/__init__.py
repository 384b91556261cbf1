"""How often the default gate passes an unfair system whose evidence is spoiled, and how often a fair one."""
