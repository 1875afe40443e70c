"""The driver and the supervisor, which run beside a base. They load no numba, pydantic or torch."""
