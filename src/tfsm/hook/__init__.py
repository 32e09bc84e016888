"""Runs beside the user's script, in any image with Python 3.9 or later.

It imports only the standard library, the debugger and, once the script has, TensorFlow and Keras.
"""
