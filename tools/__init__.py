"""For developing and trying online-lr. Not part of the installed package."""
