//! The diagnoses, and which of them are effects of others.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagnosis {
    BlockedKey,
    DeadLettering,
    DeadLettersLost,
    DeadLettersWaiting,
    Detached,
    Draining,
    ExportFailing,
    FailingMessage,
    FallingBehind,
    FilterMatchesNothing,
    LongLease,
    MessagesDiscarded,
    MissingGrants,
    NearRetention,
    NoConsumers,
    NoDeadLetterTopic,
    NoSubscription,
    OldMessage,
    OrderedDeadLetterUnsupported,
    PushFailing,
    RedeliveryStorm,
    SettingsIgnored,
    ShortAckDeadline,
    TopicDeleted,
}

impl Diagnosis {
    pub fn get_title(self) -> &'static str {
        match self {
            Self::BlockedKey => "Ordering key blocked",
            Self::DeadLettering => "Dead-lettering",
            Self::DeadLettersLost => "Dead letters are being lost",
            Self::DeadLettersWaiting => "Dead letters waiting",
            Self::Detached => "Detached",
            Self::Draining => "Draining",
            Self::ExportFailing => "Export is failing",
            Self::FailingMessage => "Message keeps failing",
            Self::FallingBehind => "Falling behind",
            Self::FilterMatchesNothing => "Filter matches nothing",
            Self::LongLease => "Message leased too long",
            Self::MessagesDiscarded => "Messages were discarded",
            Self::MissingGrants => "Missing IAM roles for dead-lettering",
            Self::NearRetention => "Close to retention",
            Self::NoConsumers => "No active subscribers",
            Self::NoDeadLetterTopic => "No dead-letter topic",
            Self::NoSubscription => "No subscription",
            Self::OldMessage => "Old message not acked",
            Self::OrderedDeadLetterUnsupported => "Dead-lettering with ordering is unsupported",
            Self::PushFailing => "Push is failing",
            Self::RedeliveryStorm => "Redelivery storm",
            Self::SettingsIgnored => "Settings ignored",
            Self::ShortAckDeadline => "Ack deadline too short",
            Self::TopicDeleted => "Topic deleted",
        }
    }

    /// Whether `effect` follows from this diagnosis, so that showing both would report one cause twice.
    pub fn explains(self, effect: Self) -> bool {
        use Diagnosis::*;
        match self {
            PushFailing | ExportFailing => matches!(
                effect,
                BlockedKey
                    | DeadLettering
                    | FailingMessage
                    | FallingBehind
                    | OldMessage
                    | RedeliveryStorm
                    | ShortAckDeadline
            ),
            ShortAckDeadline => matches!(effect, FailingMessage | OldMessage | RedeliveryStorm),
            BlockedKey => matches!(effect, FailingMessage | RedeliveryStorm),
            RedeliveryStorm => matches!(effect, FailingMessage | OldMessage),
            NoConsumers => matches!(effect, BlockedKey | FailingMessage | FallingBehind | ShortAckDeadline),
            LongLease => effect == FallingBehind,
            _ => false,
        }
    }
}
