"""Three classifiers of two moons against the optimum:  scripts/run python scripts/examples/audit_moons.py [FOLDER]

The risks are those under densities fitted to the training points. The folder gets a picture for each classifier.
"""

import sys
from pathlib import Path

from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from flows import Audit, Auditor

EPSILON = 0.1
MODELS = {
    "logistic regression": LogisticRegression(),
    "RBF SVM": SVC(C=10),
    "neural network": MLPClassifier((16, 16), solver="lbfgs", alpha=0.01, max_iter=2000, random_state=0),
}


def main(folder: Path) -> dict[str, Audit]:
    points, labels = make_moons(1000, noise=0.2, random_state=0)
    auditor = Auditor(points, labels, epsilon=EPSILON)
    best = auditor.optimum
    print(
        f"ε = {EPSILON}: the optimum is {best.adversarial_risk:.4f} ({best.status}), its bound {best.lower_bound:.4f}"
    )
    print(f"{'':20}{'L₀':>8}{'L_ε':>8}{'Per':>8}{'Per_ε':>8}{'gap':>8}")
    audits = {}
    for name, model in MODELS.items():
        audits[name] = found = auditor.audit(model.fit(points, labels))
        numbers = found.risk, found.adversarial_risk, found.perimeter, found.nonlocal_perimeter, found.gap
        print(f"{name:20}" + "".join(f"{number:8.4f}" for number in numbers))
        found.plot(folder / f"{name.lower().replace(' ', '_')}.png", name)
    return audits


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "audit_moons"))
