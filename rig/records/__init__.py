"""What is stored: demonstrations, their journal and logs."""
