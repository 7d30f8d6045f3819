"""The definitions of every model, over dense matrices, written for clarity alone."""

import numpy as np
from scipy.special import xlogy

DAY = 86_400


def tasteful(seed, users=300, items=120, draws=10, clusters=6, days=None):
    """Rows of (user, item, rating[, time]) in which users mostly keep to one cluster of long-tailed items."""
    random = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        weights = (np.arange(items) // clusters + 3.0) ** -0.8 * np.where(
            np.arange(items) % clusters == user % clusters, 20, 1
        )
        for item in random.choice(items, 1 + random.poisson(draws), p=weights / weights.sum()).tolist():
            time = [1_700_000_000 + int(random.integers(days * DAY))] if days else []
            rows.append((user, item, int(random.integers(1, 6)), *time))
    return [rows[at] for at in random.permutation(len(rows))]


class Dense:
    """``similar`` and ``scores`` hold every value that may be kept, and NaN elsewhere."""

    def __init__(self, rows, similarity="cooccurrence", repeats="latest", min_prefs=1, weight="rating", **options):
        cells = {}
        for user, item, rating, *time in sorted(rows, key=lambda row: row[3:]):
            earlier = cells.get((user, item), (0,))[0] if repeats == "sum" else 0
            cells[user, item] = earlier + rating, *(time or [0])
        owners = [user for user, _ in cells]
        self.users = sorted(user for user in set(owners) if owners.count(user) >= min_prefs)
        self.items = sorted({item for _, item in cells})
        self.has, ratings, times = np.zeros((3, len(self.users), len(self.items)))
        for (user, item), (rating, time) in cells.items():
            if user in self.users:
                at = self.users.index(user), self.items.index(item)
                self.has[at], ratings[at], times[at] = 1, rating, time
        self.ratings = {"rating": ratings, "binary": self.has, "log": np.sign(ratings) * np.log1p(abs(ratings))}[weight]
        self.liked = ratings > 0
        self.decays = self.has * 2 ** (-(times.max() - times) / DAY / options.get("half_life", np.inf))
        later = [[len(set(row[row > time])) for time in row] for row in times]
        self.steps = np.where(self.has, later, np.nan)
        self.name, self.option = similarity, options.get
        with np.errstate(all="ignore"):
            self.similar = self._similar()

    def _measure(self, name):
        has, x, decays = self.has, self.ratings, self.decays
        c, n = has.T @ has, len(has)
        a, b, fresh = has.sum(0)[:, None], has.sum(0), decays.sum(0) / has.sum(0)
        if name == "pearson":
            x = has * (x - x.sum(0) / b)
        if name == "cooccurrence":
            values = has.T @ decays
        elif name in ("cosine", "pearson"):
            values = x.T @ (x * decays) / np.outer(*[np.linalg.norm(x, axis=0)] * 2)
            values[abs(values) < 1e-12] = 0
        elif name == "rp3beta":
            alpha, beta = self.option("alpha", 1), self.option("beta", 0.5)
            values = (has.T * has.sum(1) ** -alpha) @ decays * a**-alpha * b**-beta
        elif name == "sequence":
            gaps = self.steps[:, :, None] - self.steps[:, None, :]
            after = np.where((gaps > 0) & (gaps <= 10), 1 / gaps, 0).sum(0)
            values = np.where(after > 0, after / a**0.5 / b**0.25 * fresh, np.nan)
        elif name == "loglikelihood":
            cells, margins = [c, a - c, b - c, n - a - b + c], [a, n - a, b, n - b]
            g = 2 * (sum(xlogy(k, k) for k in cells) - sum(xlogy(k, k) for k in margins) + xlogy(n, n))
            values = np.where(c * n == a * b, 0, 1 - 1 / (1 + g)) * fresh
        else:
            distances = np.linalg.norm(x[:, :, None] - x[:, None, :], axis=0)
            forms = {
                "tanimoto": c / (a + b - c),
                "cityblock": 1 / (1 + a + b - 2 * c),
                "euclidean": 1 / (1 + distances),
            }
            values = forms[name] * fresh
        values = np.where((c > 0) & ~np.eye(len(c), dtype=bool), values, np.nan)
        if name == "rp3beta":
            values = self._cut(values)
            return values / np.nansum(values, 1, keepdims=True)
        return self._floor(values)

    def _similar(self):
        shares = np.full(len(self.items), float(self.option("blend", 0)))
        if self.name == "ease":
            counts = self.has.sum(0)
            head = np.sort(
                np.argsort(-counts, kind="stable")[: min(self.option("ease_items", 9000), (counts > 0).sum())]
            )
            x = self.ratings[:, head]
            p = np.linalg.inv(x.T @ x + self.option("ridge", 500) * np.eye(len(head)))
            values = np.full((len(counts), len(counts)), np.nan)
            values[np.ix_(head, head)] = np.where(np.eye(len(head)), np.nan, np.rint(-p / p.diagonal() * 2**24) / 2**24)
            values = self._cut(self._floor(values)) * (self.decays.sum(0) / counts)
            shares += ~np.isin(np.arange(len(counts)), head)
        else:
            values = self._measure(self.name)
        if shares.any():
            main, extra = self._cut(values), self._measure("rp3beta") * np.where(shares, shares, np.nan)[:, None]
            values = np.where(np.isnan(main) & np.isnan(extra), np.nan, np.nan_to_num(main) + np.nan_to_num(extra))
        return self._floor(values)

    def _floor(self, values):
        return np.where(values >= self.option("threshold", 5e-324), values, np.nan)

    def _cut(self, values):
        ranks = np.argsort(np.argsort(-values.round(13), kind="stable"), kind="stable")
        return np.where(ranks < self.option("neighbours", 100), values, np.nan)

    def scores(self, kept):
        """Given the neighbours that were kept, among which rounding may settle a tie either way."""
        kept, recent = kept.copy(), self.decays.sum(0)
        if self.option("keep_owned"):
            np.fill_diagonal(kept, (recent if self.name == "cooccurrence" else 1) * self.option("repeat_weight", 1))
        factor = self.option("recency", 0.7 if self.name == "sequence" else 1)
        scores = (self.ratings * np.nan_to_num(factor**self.steps)) @ np.nan_to_num(kept)
        if self.option("scoring") == "average":
            with np.errstate(all="ignore"):
                scores = np.where(self.has @ ~np.isnan(kept) > 1, scores / (self.has @ abs(np.nan_to_num(kept))), 0)
        best = np.nan_to_num(scores).max(1, keepdims=True)
        scores = scores + self.option("popularity", 0) * np.where(best > 0, best, 1) * recent / recent.max()
        allowed = np.isin(self.items, self.option("items", self.items)) & (
            self.has == 0 if not self.option("keep_owned") else (self.has == 0) | self.liked
        )
        allowed = allowed & np.isin(self.users, self.option("users", self.users))[:, None]
        for user, item in self.option("exclude", []):
            if user in self.users and item in self.items:
                allowed[self.users.index(user), self.items.index(item)] = False
        return np.where(allowed & (scores > 0), scores, np.nan)


def assert_best(rows, owners, members, values, count):
    """The rows are each owner's ``count`` largest values, to rounding, with exact ties by id. Returns them, dense."""
    kept, lists = np.full(values.shape, np.nan), {owner: [] for owner in owners}
    for owner, rank, member, value in rows:
        lists[owner].append((-value, member))
        assert rank == len(lists[owner])
        kept[owners.index(owner), members.index(member)] = value
    np.testing.assert_allclose(kept[~np.isnan(kept)], values[~np.isnan(kept)], rtol=1e-9, atol=1e-12)
    for listed, candidates in zip(lists.values(), values, strict=True):
        assert listed == sorted(listed)
        expected = [value for value in np.sort(-candidates[~np.isnan(candidates)])[:count] if abs(value) > 1e-12]
        np.testing.assert_allclose([value for value, _ in listed if abs(value) > 1e-12], expected, rtol=1e-9)
    return kept
