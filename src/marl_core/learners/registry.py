"""Every algorithm, by name."""

from marl_core.learners.base import Learner
from marl_core.registry import Registry

ALGORITHMS: Registry[type[Learner]] = Registry(
    "algorithm",
    dqn="marl_core.learners.dqn:Dqn",
    hysteretic_dqn="marl_core.learners.hysteretic_dqn:HystereticDqn",
    vdn="marl_core.learners.vdn:Vdn",
    qmix="marl_core.learners.qmix:Qmix",
    ippo="marl_core.learners.ippo:Ippo",
    mappo="marl_core.learners.mappo:Mappo",
    q="marl_core.learners.q:Q",
    sarsa="marl_core.learners.sarsa:Sarsa",
    minimax_q="marl_core.learners.minimax_q:MinimaxQ",
    nash_q="marl_core.learners.nash_q:NashQ",
    friend_q="marl_core.learners.friend_q:FriendQ",
    foe_q="marl_core.learners.minimax_q:FoeQ",
    team_q="marl_core.learners.friend_q:TeamQ",
    correlated_q="marl_core.learners.correlated_q:CorrelatedQ",
    fictitious_play="marl_core.learners.fictitious_play:FictitiousPlay",
    jal="marl_core.learners.jal:Jal",
    exorl="marl_core.learners.exorl:Exorl",
    phc="marl_core.learners.phc:Phc",
    wolf_phc="marl_core.learners.wolf_phc:WolfPhc",
    distributed_q="marl_core.learners.distributed_q:DistributedQ",
    hysteretic_q="marl_core.learners.hysteretic_q:HystereticQ",
    bayesian="marl_core.learners.bayesian:Bayesian",
    coordination_vi="marl_core.learners.coordination_vi:CoordinationVi",
    classifier="marl_core.learners.classifier:Classifier",
)
