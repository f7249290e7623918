"""The first paper: fixed frequencies, Fukunaga's classifier and the vote."""
