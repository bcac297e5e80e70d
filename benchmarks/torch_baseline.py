"""What a PyTorch user would write, on tensors that are already on the GPU.

Products keep full float32 precision (PyTorch's default), and the iterative fits stop
at scikit-learn's tolerance. Nothing is validated.
"""

import torch
from torch.nn import functional

TOL = 1e-4


class Model:
    def keep(self, coef: torch.Tensor, intercept: torch.Tensor) -> "Model":
        self.coef, self.intercept = coef.detach(), intercept.detach()
        self.coef_ = self.coef.cpu().numpy().T
        self.intercept_ = self.intercept.cpu().numpy()
        return self

    def predict(self, X: torch.Tensor) -> torch.Tensor:
        scores = X @ self.coef + self.intercept
        torch.cuda.synchronize()
        return scores

    def predict_proba(self, X: torch.Tensor) -> torch.Tensor:
        p = torch.sigmoid(X @ self.coef + self.intercept)
        both = torch.stack([1 - p, p], dim=1)
        torch.cuda.synchronize()
        return both


class NormalEquations(Model):
    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def fit(self, X: torch.Tensor, y: torch.Tensor) -> Model:
        x_mean, y_mean = X.mean(dim=0), y.mean()
        X = X - x_mean
        gram = X.T @ X
        gram.diagonal().add_(self.alpha)
        rhs = ((y - y_mean) @ X)[:, None]
        coef = torch.cholesky_solve(rhs, torch.linalg.cholesky(gram))[:, 0]
        return self.keep(coef, y_mean - x_mean @ coef)


class LBFGS(Model):
    def __init__(self, classes: int) -> None:
        self.scores = (classes,) if classes > 2 else ()

    def fit(self, X: torch.Tensor, y: torch.Tensor) -> Model:
        coef = X.new_zeros((X.shape[1], *self.scores), requires_grad=True)
        intercept = X.new_zeros(self.scores, requires_grad=True)
        loss = functional.cross_entropy
        if not self.scores:
            loss, y = functional.binary_cross_entropy_with_logits, y.to(X.dtype)
        optimizer = torch.optim.LBFGS(
            [coef, intercept],
            max_iter=1000,
            tolerance_grad=TOL,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def closure() -> torch.Tensor:
            optimizer.zero_grad()
            value = loss(X @ coef + intercept, y) + coef.square().sum() / (2 * len(X))
            value.backward()
            return value

        optimizer.step(closure)
        return self.keep(coef, intercept)


class Newton(Model):
    def fit(self, X: torch.Tensor, y: torch.Tensor) -> Model:
        X = functional.pad(X, (0, 1), value=1.0)
        theta, ridge = X.new_zeros(X.shape[1]), X.new_ones(X.shape[1])
        ridge[-1] = 0
        for _ in range(100):
            p = torch.sigmoid(X @ theta)
            gradient = (p - y.to(X.dtype)) @ X + ridge * theta
            if gradient.abs().max() < TOL * len(X):
                break
            hessian = (X.T * (p * (1 - p))) @ X + ridge.diag()
            factor = torch.linalg.cholesky(hessian)
            theta -= torch.cholesky_solve(gradient[:, None], factor)[:, 0]
        return self.keep(theta[:-1], theta[-1])
