"""Templated headlines whose tone is known. Good and bad ones differ only in words that have the same neighbours."""

import numpy as np

ENGLISH = {
    "{name} {} estimates for the {number} quarter": ("beats", "misses"),
    "{name} {} its full-year outlook": ("raises", "cuts"),
    "Analysts {} {name} after investor day": ("upgrade", "downgrade"),
    "{name} reports {} demand in region {number}": ("strong", "weak"),
    "{name} {} a contract worth {number} million": ("wins", "loses"),
    "{name} to present at conference {number}": None,
    "{name} names a new director": None,
}
JAPANESE = {
    "{name}、通期予想を{}修正": ("上方", "下方"),
    "{name}の第{number}四半期は{}": ("増収増益", "減収減益"),
    "{name}が{}を発表、{number}円に": ("増配", "減配"),
    "{name}株が{}、決算を受けて": ("急騰", "急落"),
    "{name}、新社長の就任を発表": None,
}
NAMES = {
    "english": [
        a + b for a in ("Nor", "Vel", "Quan", "Hal", "Brim", "Ost") for b in ("tek", "via", "dor", "mark", "ix")
    ],
    "japanese": [
        a + b for a in ("東和", "北斗", "光洋", "丸菱", "青葉") for b in ("電機", "製薬", "商事", "化学", "銀行")
    ],
}


def planted_headlines(language, count, seed=0):
    """Texts, and for each 1 (good), -1 (bad) or 0."""
    random = np.random.default_rng(seed)
    templates = list({"english": ENGLISH, "japanese": JAPANESE}[language].items())
    texts, tones = [], []
    for _ in range(count):
        template, words = templates[random.integers(len(templates))]
        is_bad = int(random.integers(2))
        name, number = random.choice(NAMES[language]), random.integers(1, 100)
        texts.append(template.format(words and words[is_bad], name=name, number=number))
        tones.append(1 - 2 * is_bad if words else 0)
    return texts, np.array(tones)


def explained_share(vectors, tones, components=16):
    """R² of the tone on the leading principal components: fitted on the first half of the rows, scored on the rest."""
    half = len(vectors) // 2
    centred = vectors - vectors[:half].mean(0)
    scores = centred @ np.linalg.svd(centred[:half], full_matrices=False)[2][:components].T
    weights = np.linalg.lstsq(scores[:half], tones[:half])[0]
    return 1 - ((tones[half:] - scores[half:] @ weights) ** 2).mean() / tones[half:].var()
