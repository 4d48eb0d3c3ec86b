using OpenRA.Support;

namespace RtsJax;

[TraitLocation(SystemActors.World)]
public sealed class WitnessInfo : TraitInfo
{
    public override object Create(ActorInitializer init) => new Witness(init.World);
}

/// <summary>The world's trait. It sees each order just before the engine carries it out.</summary>
public sealed class Witness : IValidateOrder
{
    public event Action<Order> Ordered;

    /// <summary>Bots draw from `LocalRandom`, which the engine seeds from the clock.</summary>
    public Witness(World world) => Host.Set(
        world, nameof(World.LocalRandom), new MersenneTwister(~world.LobbyInfo.GlobalSettings.RandomSeed));

    public bool OrderValidation(OrderManager manager, World world, int client, Order order)
    {
        Ordered?.Invoke(order);
        return true;
    }
}
