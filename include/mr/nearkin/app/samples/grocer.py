"""An invented grocer. A customer has a brand and a few favourite meals, and an order is the makings of some."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple

from nearkin.app.samples.files import write_day, write_file

_DAYS = 28
_BRANDS = {"Everyday": 0.8, "Hillside": 1.0, "Marlow's": 1.4}
_DEPARTMENTS = {
    "produce": "Bananas, Apples, Lemons, Limes, Avocados, Tomatoes, Basil, Garlic, Onions, Potatoes, Ginger, "
    "Coriander, Lettuce, Cucumber, Strawberries, Carrots, Pak choi, Mint",
    "dairy": "Milk, Butter, Eggs, Parmesan, Mozzarella, Cheddar, Feta, Yoghurt, Sour cream, Cream, Brie",
    "bakery": "Bread, Tortillas, Burger buns, Naan, Pitta, Croissants, Pizza bases, Scones",
    "meat and fish": "Minced beef, Chicken thighs, Bacon, Sausages, Salmon, Prawns, Salami, Beef patties",
    "pantry": "Spaghetti, Passata, Olive oil, Basmati rice, Coconut milk, Curry paste, Salsa, Black beans, Flour, "
    "Sugar, Cocoa, Baking powder, Oats, Honey, Jam, Soy sauce, Noodles, Ketchup, Olives, Hummus, Baked beans, "
    "Crackers, Sushi rice, Nori, Wasabi",
    "drinks": "Coffee, Tea, Orange juice, Tonic water, Cola",
    "alcohol": "Red wine, Lager, Gin",
    "household": "Nappies, Baby wipes, Dog food, Dog treats, Washing-up liquid, Sponges, Bin bags, Charcoal",
}
_MEALS = (
    "Spaghetti, Passata, Minced beef, Parmesan, Garlic, Red wine",
    "Pizza bases, Passata, Mozzarella, Basil, Salami, Olives",
    "Tortillas, Salsa, Black beans, Avocados, Sour cream, Limes",
    "Curry paste, Coconut milk, Basmati rice, Chicken thighs, Naan, Coriander",
    "Noodles, Soy sauce, Ginger, Pak choi, Prawns",
    "Sushi rice, Nori, Wasabi, Salmon, Soy sauce, Cucumber",
    "Burger buns, Beef patties, Cheddar, Ketchup, Lettuce, Charcoal, Lager, Cola",
    "Bacon, Eggs, Sausages, Baked beans, Tomatoes",
    "Oats, Honey, Yoghurt, Strawberries, Apples",
    "Flour, Sugar, Cocoa, Baking powder, Butter, Eggs",
    "Pitta, Hummus, Feta, Olives, Cucumber, Olive oil, Mint",
    "Croissants, Coffee, Orange juice, Jam",
    "Scones, Jam, Cream, Tea",
    "Salmon, Potatoes, Lemons, Carrots, Butter",
    "Brie, Crackers, Cheddar, Red wine",
    "Gin, Tonic water, Limes",
    "Nappies, Baby wipes",
    "Dog food, Dog treats",
    "Washing-up liquid, Sponges, Bin bags",
)
_STAPLES = {"Milk": 0.45, "Bananas": 0.35, "Bread": 0.35, "Onions": 0.15}
_GUESTS_SHARE = 0.2


class _Customer(NamedTuple):
    id: int | str
    meals: list[str]
    brand: str


def write_grocer(folder: Path, last_day: date, customers: int = 1500) -> None:
    """Only the orders' dates depend on the day."""
    random = Random(0)
    skus: dict[tuple[str, str], int] = {}
    catalogue: list[Sequence[object]] = []
    for department, products in _DEPARTMENTS.items():
        for product in products.split(", "):
            price = random.uniform(0.8, 5)
            for brand, markup in _BRANDS.items():
                skus[product, brand] = sku = 1001 + len(catalogue)
                stock = 0 if random.random() < 0.08 else random.randint(5, 400)
                catalogue.append(
                    (sku, f"{brand} {product.lower()}", department, product, brand, f"{price * markup:.2f}", stock)
                )
    write_file(folder / "catalogue.csv", ["sku", "title", "department", "kind", "brand", "price", "stock"], catalogue)
    people = [_Customer(number + 1, random.sample(_MEALS, 3), random.choice([*_BRANDS])) for number in range(customers)]
    for number in range(_DAYS):
        day, lines = last_day - timedelta(_DAYS - 1 - number), []
        for order, customer in enumerate(random.sample(people, customers // 10), 100_000 * (number + 1)):
            who = "" if random.random() < _GUESTS_SHARE else customer.id
            moment = f"{day} {random.randint(7, 21):02d}:{random.randrange(60):02d}:00"
            lines += [(order, who, skus[choice], moment) for choice in _order(customer, random)]
        write_day(folder / "orders", day, ["order_id", "customer_id", "sku", "ordered_at"], lines)


def _order(customer: _Customer, random: Random) -> Iterator[tuple[str, str]]:
    meals = [*random.sample(customer.meals, random.randint(1, 2)), *random.sample(_MEALS, random.random() < 0.3)]
    products = [product for meal in meals for product in meal.split(", ") if random.random() < 0.6]
    products += [product for product, share in _STAPLES.items() if random.random() < share]
    for product in dict.fromkeys(products):
        yield product, customer.brand if random.random() < 0.85 else random.choice([*_BRANDS])
