"""Transformers' Trainer in each process of test_distributed.py, under torchrun."""

import copy
import tempfile

import torch
import transformers as hf

import pumice

pumice.enable()


class Regression(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(super().forward(x), labels)}


torch.manual_seed(0)
x, model = torch.randn(8, 4), Regression(4, 4)

alone = copy.deepcopy(model)
alone(x, x)["loss"].backward()
torch.optim.SGD(alone.parameters(), lr=0.1).step()

with tempfile.TemporaryDirectory() as folder:
    plain = {"optim": "sgd", "max_grad_norm": 0, "save_strategy": "no", "disable_tqdm": True}
    options = hf.TrainingArguments(
        folder, per_device_train_batch_size=4, max_steps=1, learning_rate=0.1, **plain
    )
    hf.Trainer(model, options, train_dataset=[{"x": row, "labels": row} for row in x]).train()

assert model.weight.is_vulkan
torch.testing.assert_close(model.weight.cpu(), alone.weight)
torch.distributed.destroy_process_group()
