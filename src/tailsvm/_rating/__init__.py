"""Rating tables: a tariff as bands and relativities, its files, and how it is made from a fit."""
