"""The methods, each refined until its error estimate meets the tolerance."""
