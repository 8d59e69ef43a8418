"""What a policy sees and does. Training and export share these modules."""
