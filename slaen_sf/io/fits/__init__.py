"""What is fitted to traces once they are read: a piezo's angles, and an analyser's levels."""
