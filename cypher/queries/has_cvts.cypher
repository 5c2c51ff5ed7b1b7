MATCH (n:CVT)
RETURN count(n) > 0
