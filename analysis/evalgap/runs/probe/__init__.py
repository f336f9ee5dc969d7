"""What runs inside the user's Python, as a copy. It needs only the standard library of Python 3.10."""
