def triple(x):
    seen = x * 3
    return seen  # at: subpackage
