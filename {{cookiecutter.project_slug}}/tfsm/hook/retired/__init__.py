"""Released functions whose work the engine now does. Only their old import names lead here."""
