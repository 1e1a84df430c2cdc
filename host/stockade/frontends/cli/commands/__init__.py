"""One module for each sub-command. Import what is slow inside the function, so that --help is quick."""
