"""Train foragers with Stable-Baselines3, and export their policy for the nodes.

pip install pettingzoo stable-baselines3 supersuit onnxscript onnxruntime
python stable_baselines.py
marl team foraging policy=forager.onnx shaping.function=none
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before any library imports ONNX Runtime

import onnx
import supersuit
import torch
from stable_baselines3 import PPO

import marl

GAMMA = 0.98  # the env's guidance must use the same discount as the learner

env = marl.parallel_env("foraging", shaping={"function": "none"}, learner={"gamma": GAMMA})
observation_size = len(env.features["swift"])
vector_env = supersuit.pettingzoo_env_to_vec_env_v1(env)
vector_env = supersuit.concat_vec_envs_v1(vector_env, 8, base_class="stable_baselines3")
model = PPO("MlpPolicy", vector_env, n_steps=256, batch_size=512, gamma=GAMMA, device="cpu")
model.learn(400_000)

actor = torch.nn.Sequential(model.policy.mlp_extractor.policy_net, model.policy.action_net)
torch.onnx.export(actor.eval(), (torch.zeros(1, observation_size),), "forager.onnx")

# With this metadata, marl refuses to play the policy under settings that it was not trained with.
onnx_model = onnx.load("forager.onnx", load_external_data=False)
onnx.helper.set_model_props(onnx_model, env.get_onnx_metadata("swift"))
onnx.save(onnx_model, "forager.onnx")
