# In place of the user's own .cookiecutterrc.
default_context: {}
