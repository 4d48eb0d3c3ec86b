namespace RtsJax;

[TraitLocation(SystemActors.Player)]
public sealed class PlayerWitnessInfo : TraitInfo
{
    public override object Create(ActorInitializer init) => new PlayerWitness();
}

/// <summary>A player's trait. It sees each hit on the player's actors, and its defeat.</summary>
public sealed class PlayerWitness : INotifyDamage, INotifyWinStateChanged
{
    /// <summary>With the victim and the attacker. A victim that this killed is dead.</summary>
    public event Action<Actor, Actor> Hit;
    public event Action Defeated;

    public void Damaged(Actor self, AttackInfo attack)
    {
        if (attack.Damage.Value > 0 && attack.Attacker != null && attack.Attacker != self)
            Hit?.Invoke(self, attack.Attacker);
    }

    public void OnPlayerLost(Player player) => Defeated?.Invoke();
    public void OnPlayerWon(Player player) { }
}
