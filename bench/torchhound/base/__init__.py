"""What every layer needs: errors, ids, secrets, reading a file and running a program."""
