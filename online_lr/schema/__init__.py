"""What passes between the stages, and the results that commands give. There is no logic here."""
