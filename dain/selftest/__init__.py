"""What `dain doctor` tries, so that users can check hardware that the tests never ran on."""
