"""Write a model of your own."""
