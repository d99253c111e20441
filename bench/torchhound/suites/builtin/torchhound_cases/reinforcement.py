"""Reinforcement learning: the actor and critic of PPO on stacks of Atari frames."""

import math
from typing import Any

from .layers import module
from .steps import Task

_ACTIONS = 18


def ppo_task(torch: Any, large: bool, batch: int | None) -> Task:
    def forward(self: Any, frames: Any) -> Any:
        features = self.torso(frames / 255)
        return self.actor(features), self.critic(features).squeeze(1)

    def loss(output: Any, actions: Any, advantages: Any, returns: Any) -> Any:
        """The clipped objective, against a policy that was uniform."""
        logits, values = output
        policy = torch.distributions.Categorical(logits=logits)
        ratio = (policy.log_prob(actions) + math.log(_ACTIONS)).exp()
        gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
        return (0.5 * (values - returns) ** 2 - gain - 0.01 * policy.entropy()).mean()

    nn = torch.nn
    width, usual = (32, 256) if large else (16, 4)
    batch = batch or usual
    torso = nn.Sequential(
        *(nn.Conv2d(4, width, 8, 4), nn.ReLU()),
        *(nn.Conv2d(width, 2 * width, 4, 2), nn.ReLU()),
        *(nn.Conv2d(2 * width, 2 * width, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(2 * width * 7 * 7, 16 * width), nn.ReLU()),
    )
    model = module(
        torch, forward, torso=torso, actor=nn.Linear(16 * width, _ACTIONS), critic=nn.Linear(16 * width, 1)
    )
    frames = torch.randint(256, (batch, 4, 84, 84)).to(torch.uint8)
    targets = torch.randint(_ACTIONS, (batch,)), torch.randn(batch), 2 + torch.randn(batch)
    return Task(model, (frames,), loss, targets)
